"""From a config file and flags to checked, frozen settings."""
