"""Build ``y`` from visits, at each of which a subject is tested for the event.

- `tables` reads a long or a wide table, and does the work of the two builders.
- `results` holds the visits, and turns their results into each subject's interval.
- `outcomes` adds the event's cause, or a time of death.
"""

from .tables import WideColumns, target_from_visits, target_from_wide_visits

__all__ = ["WideColumns", "target_from_visits", "target_from_wide_visits"]
