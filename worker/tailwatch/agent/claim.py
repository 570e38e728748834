"""Take a partition from its last owner."""

import secrets

from tailwatch.agent.checkpoint import owner_key
from tailwatch.kafka.job import Job
from tailwatch.kafka.transactions import OutgoingRecord, Transactions

_TRANSACTION_TIMEOUT_MS = 60_000


class Claim:
    """Blocks. Once recovery reads `token` back, it has read every commit of every earlier owner."""

    def __init__(self, job: Job, partition: int) -> None:
        self.partition = partition
        self.token = secrets.token_hex(16).encode()
        settings = job.settings
        self.transactions = Transactions(
            settings, f"{settings.group_id('agent')}.{partition}", _TRANSACTION_TIMEOUT_MS
        )
        self.transactions.fence()
        # Written twice, as Faust's recovery skips offset 0. Written outside a transaction, as recovery
        # would wait for ever to be handed the transaction's marker.
        self.transactions.write_plain(
            2 * [OutgoingRecord(settings.topics.changelog, partition, owner_key(partition), self.token)]
        )
