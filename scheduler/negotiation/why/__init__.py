"""Why a job waits: the planner's refusal, put into a sentence, with its evidence and any remedy."""

from scheduler.negotiation.why.explanations import Explanation, alike, apply_fix, explain, preview
from scheduler.negotiation.why.summaries import Stuck, Waiting, hopeless, summarise
from scheduler.negotiation.why.surveys import Survey

__all__ = [
    "Explanation",
    "Stuck",
    "Survey",
    "Waiting",
    "alike",
    "apply_fix",
    "explain",
    "hopeless",
    "preview",
    "summarise",
]
