"""Whether the brokers have transactions, and this login may use the job's groups and transactional ids.

Through aiokafka, which proves that client's login too. librdkafka's admin client can crash when a
coordinator goes away during a request.
"""

from aiokafka import AIOKafkaClient, errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.admin import ApiVersionRequest, DescribeGroupsRequest_v3, DescribeGroupsResponse_v3
from aiokafka.protocol.api import Request
from confluent_kafka.admin import AclOperation  # type: ignore[attr-defined]

from tailwatch.check.finding import Finding
from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import aiokafka_config, through_passing_faults

_TIMEOUT_S = 10
_TRANSACTION_REQUESTS = {22, 24, 25, 26, 28}  # the API keys of InitProducerId to TxnOffsetCommit
_UNREPORTED = -(1 << 31)  # in place of a group's authorized operations
_NO_TRANSACTIONS = (
    "this broker has none, and Tailwatch needs them to count each event once; "
    "Event Hubs has them only on its Premium and Dedicated tiers"
)


class _DescribeWithPermissions(DescribeGroupsRequest_v3):  # type: ignore[misc]
    RESPONSE_TYPE = DescribeGroupsResponse_v3  # aiokafka reads it as version 2, which has no permissions


class _DescribeGroup(Request[_DescribeWithPermissions]):  # type: ignore[misc]
    API_KEY = DescribeGroupsRequest_v3.API_KEY

    def __init__(self, name: str) -> None:
        self._name = name

    def build(self, version: type[_DescribeWithPermissions]) -> _DescribeWithPermissions:
        return version([self._name], True)


async def inspect_coordinators(settings: Settings) -> list[Finding]:
    client = AIOKafkaClient(**aiokafka_config(settings), request_timeout_ms=_TIMEOUT_S * 1000)
    findings = []
    try:
        await through_passing_faults(client.bootstrap)()
        offered = await client.send(client.get_random_node(), ApiVersionRequest())
        if _TRANSACTION_REQUESTS - {key for key, *_ in offered.api_versions}:
            return [Finding("error", "transactions", _NO_TRANSACTIONS)]
        for name in map(settings.group_id, settings.roles):
            findings += [await _inspect_group(client, name), await _inspect_transactional_ids(client, name)]
    except errors.KafkaError as error:
        findings.append(Finding("error", "kafka", f"librdkafka got through, but aiokafka did not: {error}"))
    finally:
        await client.close()
    return findings


@through_passing_faults
async def _inspect_group(client: AIOKafkaClient, name: str) -> Finding:
    subject = f"group {name}"
    try:
        coordinator = await client.coordinator_lookup(CoordinationType.GROUP, name)
        answer = await client.send(coordinator, _DescribeGroup(name))
        error_code, *_, members, operations = answer.groups[0]
        if error_code:
            raise errors.for_code(error_code)()
    except errors.GroupAuthorizationFailedError:
        members, operations = [], 0
    except (errors.IncompatibleBrokerVersion, NotImplementedError):
        members, operations = [], _UNREPORTED
    if operations == _UNREPORTED:
        return Finding("warning", subject, "this broker does not report permissions")
    if not operations >> AclOperation.READ.value & 1:
        return Finding("error", subject, "this login may not read it")
    return Finding("ok", subject, f"members: {len(members)}")


@through_passing_faults
async def _inspect_transactional_ids(client: AIOKafkaClient, id_prefix: str) -> Finding:
    """Only starting a transaction would prove Write. It implies Describe, which a look-up needs."""
    subject = f"transactions {id_prefix}.*"
    try:
        await client.coordinator_lookup(CoordinationType.TRANSACTION, f"{id_prefix}.check")
    except errors.TransactionalIdAuthorizationFailed:
        return Finding("error", subject, "this login may not use these transactional ids")
    return Finding("ok", subject, "visible to this login; Write cannot be checked without writing")
