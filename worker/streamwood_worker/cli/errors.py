"""`streamwood errors`: the dead letters by cause, and the way to send their originals again."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import CLUSTER_SETTINGS, JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import listing, moment, printable, tell, warn

if TYPE_CHECKING:
    from streamwood_worker.operations.letters import Letters


@setting_flags(*CLUSTER_SETTINGS)
def errors(
    given: Given,
    resend: Annotated[
        str | None, typer.Option(metavar="CODE", help="Send the originals of this cause again, each once.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the dead letters by cause, or send their originals again once the cause is mended."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.operations.letters import Letters
    from streamwood_worker.operations.orders import command
    from streamwood_worker.snapshots.history import History

    with Cluster(given.cluster()) as cluster:
        if resend is None:
            _list(Letters(cluster, History(cluster).refresh()), as_json)
            return
        with command(cluster, "errors") as step:
            letters = Letters(cluster, step.history)
            if resend not in letters.causes:
                raise SettingsError(
                    f"No dead letter has the code {resend!r}. They have: {listing(list(letters.causes)) or 'none'}."
                )
            sent, gone = letters.send_again(step, resend)
    if gone:
        warn(f"{gone:,} originals are no longer in Kafka, or were not training records, labels or a stream's rows.")
    if as_json:
        print(json.dumps({"sent": sent, "gone": gone}))
    else:
        tell(f"Sent {sent:,} records again.")


def _list(letters: "Letters", as_json: bool) -> None:
    causes = [
        {
            "code": code,
            "records": len(cause.waiting),
            "resent": len(cause.resent),
            "first_at": moment(cause.first_at),
            "last_at": moment(cause.last_at),
            "message": cause.message,
        }
        for code, cause in sorted(letters.causes.items(), key=lambda item: -len(item[1].waiting))
    ]
    if as_json:
        print(json.dumps({"causes": causes}))
        return
    for cause in causes:
        print(
            printable(
                "{code}: {records:,} records ({resent:,} more sent again), from {first_at} to {last_at}".format(**cause)
            )
        )
        print(printable(f"  {cause['message']}"))
    if not causes:
        print("There are no dead letters.")
