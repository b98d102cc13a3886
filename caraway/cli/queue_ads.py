"""`condor_status -schedd` and `-submitters`. No daemon sends such ads, so they are made from the queue."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from caraway.cli import output_flags
from caraway.cli.flags import Arguments
from caraway.cli.output import one_line
from caraway.client.rest import Client
from caraway.language.values import Ad, Expr, constant, display, is_true, literal, lowered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Fetch, Row

_COUNTS = {"RunningJobs": ("running", 2), "IdleJobs": ("idle", 1), "HeldJobs": ("held", 5)}


def print_queue_ads(client: Client, arguments: Arguments, constraint: str) -> None:
    schedd = "schedd" in arguments
    made = _scheduler(client) if schedd else _submitters(client)
    ads = matching(made, constraint)
    if not output_flags.print_custom(arguments, fetch_from(ads)) and ads:
        output_flags.print_lines(_table(ads, "Total" if schedd else ""))


def matching(made: Iterable[Mapping[str, str | float]], constraint: str) -> list[Ad]:
    ads = [{name: literal(value) for name, value in ad.items()} for ad in made]
    return [ad for ad in ads if is_true(_evaluate(constraint or "true", ad))]


def fetch_from(ads: list[Ad]) -> Fetch:
    """For the output flags, on ads that the command itself has made."""

    def fetch(columns: list[str] | None, raw: bool) -> Iterator[Row]:
        for ad in ads:
            if columns is None or raw:
                yield ["", *([lowered(ad).get(name.lower()) for name in columns] if columns else [ad])]
            else:
                values = [_evaluate(column, ad) for column in columns]
                yield ["", *({"expr": v.text} if isinstance(v, Expr) else v for v in values)]

    return fetch


def _scheduler(client: Client) -> Iterator[dict[str, str | int]]:
    name, totals = client.pool["name"], client.post("/jobs/totals", {"scope": "queue"})
    counts = {f"Total{title}": totals[state] for title, (state, _) in _COUNTS.items()}
    yield {"MyType": "Scheduler", "Name": name, "Machine": name, "TotalJobAds": sum(totals.values())} | counts


def _submitters(client: Client) -> Iterator[dict[str, str | int]]:
    pool = client.pool
    users: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for _, owner, status in client.rows("/jobs/query", {"scope": "queue", "columns": ["Owner", "JobStatus"]}):
        users[f"{owner}@{pool['uid_domain']}"][status] += 1
    for user, states in sorted(users.items()):
        counts = {title: states[status] for title, (_, status) in _COUNTS.items()}
        yield {"MyType": "Submitter", "Name": user, "Machine": pool["name"], **counts}


def _evaluate(text: str, ad: Ad) -> bool | int | float | str | Expr | None:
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
    total = ["Total", "", *(str(sum(int(row[at]) for row in rows)) for at in range(2, len(titles)))]
    names, machines = (max(len(row[at]) for row in (titles, total, *rows)) for at in (0, 1))
    heading, *body, foot = (
        f"{name:{names}} {machine:{machines}} {running:>11} {idle:>10} {held:>10}"
        for name, machine, running, idle, held in (titles, *rows, total)
    )
    yield from (heading, "", *body, "", foot)
