"""From the columns that record tests to who was in each test, its result and accuracy."""
