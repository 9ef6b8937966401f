"""Main-text extraction from HTML, and tokenisation of text into sentences of words."""
