"""How long one service's page takes to be delivered during a storm of other alerts, at slow targets.

The storm is committed to the alerts topic, and the page a moment after each target has begun on it.
The time runs from before the page's commit until the target has answered its POST.
"""

import time
from contextlib import ExitStack

from benchmarks.harness.cluster import new_parser, open_cluster
from benchmarks.harness.targets import Target, conclude
from tests.support.alertmanager import Receiver
from tests.support.chat_and_pager import MockPagerDuty, MockSlack
from tests.support.notifier import AgentStandIn
from tests.support.programs import wait_for

PAGED = "the-quiet-one"


def main():
    parser = new_parser("storm", __doc__)
    parser.add_argument("--alerts", type=int, default=5000, help="in the storm")
    parser.add_argument("--post-seconds", type=float, default=2, help="that a target takes to answer")
    options = parser.parse_args()
    targets = []
    with open_cluster(options.bootstrap) as cluster:
        for services in (1, options.alerts // 5):
            with cluster.new_prefix() as prefix:
                agent = AgentStandIn(cluster.bootstrap, prefix)
                storm = [
                    alert
                    for number in range(services)
                    for alert in agent.storm(f"loud-{number}", options.alerts // services)
                ]
                shape = f"{len(storm):,} alerts of {services:,} service{'s' * (services > 1)}"
                for name, delay_s in page_delays_s(agent, storm, options.post_seconds).items():
                    targets.append(Target(f"Page at {name}, behind {shape}", delay_s, "at most", 5, " s"))
    conclude(targets)


def page_delays_s(agent, storm, post_s):
    answered_at_s = {}

    def slow_down(name, receiver):
        respond = receiver.respond

        def slowly(body):
            answer = respond(body)
            time.sleep(post_s)
            if PAGED in str(body) and answer in (200, 202):
                answered_at_s.setdefault(name, time.monotonic())
            return answer

        receiver.respond = slowly

    slack, pager, own, alertmanager = MockSlack(), MockPagerDuty(), Receiver(), Receiver()
    receivers = {"Slack": slack, "PagerDuty": pager, "a JSON webhook": own, "Alertmanager": alertmanager}
    with ExitStack() as stack:
        for name, receiver in receivers.items():
            slow_down(name, stack.enter_context(receiver))
        stack.callback(agent.stop)
        hooks = {"chat": slack.settings, "pager": pager.settings, "own": {"url": own.url}}
        agent.start(alertmanager=alertmanager.url, notify={"webhooks": hooks})
        agent.commit(*storm)
        wait_for(lambda: all(one.attempts for one in receivers.values()), "the storm to begin")
        began_at_s = time.monotonic()
        agent.commit(agent.alert(PAGED))
        wait_for(lambda: len(answered_at_s) == len(receivers), "the page")
    if faults := slack.faults + pager.faults:
        raise SystemExit(f"a POST broke its target's rules: {faults[0]}")
    return {name: answered_at_s[name] - began_at_s for name in receivers}


if __name__ == "__main__":
    main()
