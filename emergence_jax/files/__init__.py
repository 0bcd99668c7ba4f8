"""Reading the tables that users bring, and writing files so that none is ever half there."""
