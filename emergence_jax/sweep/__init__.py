"""Members into cohorts, cohorts onto devices, and results into a run folder."""
