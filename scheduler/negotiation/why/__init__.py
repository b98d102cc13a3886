"""Why a job waits: the planner's refusal, put into a sentence, with its evidence and any remedy."""

from scheduler.negotiation.why.analysis import Survey
from scheduler.negotiation.why.explanations import Explanation, alike, explain, preview
from scheduler.negotiation.why.summaries import Stuck, Waiting, hopeless, summarise

__all__ = [
    "Explanation",
    "Stuck",
    "Survey",
    "Waiting",
    "alike",
    "explain",
    "hopeless",
    "preview",
    "summarise",
]
