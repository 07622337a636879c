"""Case-cohort and nested case-control studies."""
