"""An experiment: its settings, the members that it asks for, and what it measures."""
