"""Why a job waits: the planner's refusal, put into a sentence, with its evidence and any fix."""

from scheduler.negotiation.why.analysis import Survey
from scheduler.negotiation.why.explanations import Explanation, explain, preview
from scheduler.negotiation.why.similar import count_similar, similar_keys
from scheduler.negotiation.why.summaries import Stuck, Waiting, stuck_submissions, summarise

__all__ = [
    "Explanation",
    "Stuck",
    "Survey",
    "Waiting",
    "count_similar",
    "explain",
    "preview",
    "similar_keys",
    "stuck_submissions",
    "summarise",
]
