"""`condor_status -schedd` and `-submitters`. No daemon sends such ads, so they are made from the queue."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from caraway.cli import output_flags
from caraway.cli.flags import Arguments
from caraway.cli.job_status import HELD, IDLE, RUNNING
from caraway.cli.output import one_line
from caraway.client.rest import Client
from caraway.language.values import Ad, Expr, constant, display, is_true, literal, lowered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Fetch, Row

_COUNTS = {"RunningJobs": ("running", RUNNING), "IdleJobs": ("idle", IDLE), "HeldJobs": ("held", HELD)}


def print_queue_ads(client: Client, arguments: Arguments, constraint: str) -> None:
    schedd = "schedd" in arguments
    records = _schedd_ads(client) if schedd else _submitter_ads(client)
    ads = matching(records, constraint)
    if not output_flags.print_custom(arguments, fetch_from(ads)) and ads:
        output_flags.print_lines(_table(ads, "Total" if schedd else ""))


def matching(records: Iterable[Mapping[str, str | float]], constraint: str) -> list[Ad]:
    """The ads, made from these plain values, that meet the constraint."""
    ads = [{name: literal(value) for name, value in ad.items()} for ad in records]
    return [ad for ad in ads if is_true(_evaluate(constraint or "true", ad))]


def fetch_from(ads: list[Ad]) -> Fetch:
    """A fetch function for the output flags, over ads that the command itself has made."""

    def fetch(columns: list[str] | None, raw: bool) -> Iterator[Row]:
        for ad in ads:
            if columns is not None and not raw:
                values = [_evaluate(column, ad) for column in columns]
                yield ["", *({"expr": value.text} if isinstance(value, Expr) else value for value in values)]
            elif columns:
                yield ["", *(lowered(ad).get(name.lower()) for name in columns)]
            else:
                yield ["", ad]

    return fetch


def _schedd_ads(client: Client) -> Iterator[dict[str, str | int]]:
    name = client.pool["name"]
    totals = client.post("/jobs/totals", {"scope": "queue"})
    counts = {f"Total{title}": totals[state] for title, (state, _) in _COUNTS.items()}
    yield {"MyType": "Scheduler", "Name": name, "Machine": name, "TotalJobAds": sum(totals.values())} | counts


def _submitter_ads(client: Client) -> Iterator[dict[str, str | int]]:
    pool = client.pool
    users: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for _, owner, status in client.rows("/jobs/query", {"scope": "queue", "columns": ["Owner", "JobStatus"]}):
        users[f"{owner}@{pool['uid_domain']}"][status] += 1
    for user, states in sorted(users.items()):
        counts = {title: states[status] for title, (_, status) in _COUNTS.items()}
        yield {"MyType": "Submitter", "Name": user, "Machine": pool["name"], **counts}


def _evaluate(text: str, ad: Ad) -> bool | int | float | str | Expr | None:
    """The expression's value in the ad. A plain name or constant does not load the ClassAd library."""
    value = constant(lowered(ad).get(text.lower(), text))
    if not isinstance(value, Expr):
        return value
    from caraway.language import classads

    classads.check(text)
    return classads.evaluate(text, lowered(ad))


def _table(ads: list[Ad], prefix: str) -> Iterator[str]:
    titles = ["Name", "Machine", *_COUNTS]
    rows = [
        [one_line(display(constant(ad.get(prefix + title) or ad[title]))) for title in titles] for ad in ads
    ]
    total = ["Total", "", *(str(sum(int(row[column]) for row in rows)) for column in range(2, len(titles)))]
    name_width, machine_width = (max(len(row[column]) for row in (titles, total, *rows)) for column in (0, 1))
    heading, *body, foot = (
        f"{name:{name_width}} {machine:{machine_width}} {running:>11} {idle:>10} {held:>10}"
        for name, machine, running, idle, held in (titles, *rows, total)
    )
    yield from (heading, "", *body, "", foot)
