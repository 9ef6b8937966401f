"""The in-memory indexes of the stored records, and the code that keeps them current."""
