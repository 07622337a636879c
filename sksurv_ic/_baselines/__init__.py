"""The kinds of baseline, each with what it takes to fit one."""
