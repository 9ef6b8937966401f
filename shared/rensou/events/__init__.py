"""Events: their JSON form (`wire`), their validated form (`validated`), and the conversions."""
