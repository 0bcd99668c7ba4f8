"""Running a sweep from end to end: its folder, its units and its report."""
