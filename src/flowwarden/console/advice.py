"""What to check next, for each kind of incident."""

_IF_EXPECTED = (
    "If this is expected, label it normal: only this behaviour of this device is excused."
)
_ADVICE = {
    "scan": (
        "Find out whether the source is an inventory tool or a scanner of yours.",
        "See which ports answered: those are what it will try next.",
        "If the source is a device, isolate it. Scanning is how most IoT malware spreads.",
    ),
    "flood": (
        "Check that the target still serves its usual clients.",
        "With one source, block it at the switch. Very many sources are probably forged, so limit "
        "the rate upstream.",
        "Look for quieter incidents at the same time: a flood can be cover.",
    ),
    "brute-force": (
        "Look in the server's log for a login from this source that succeeded.",
        "If one did, change that password and review what the session did.",
        "One name tried again and again is more likely a device with an outdated password.",
    ),
    "slow-dos": (
        "Check how close the server is to its limit of connections.",
        "Close this source's connections, and limit how many one address may hold.",
        "On a broker, cap the keep-alive (max_keepalive in Mosquitto).",
    ),
    "publish-flood": (
        "Check the broker's queues and memory, and whether subscribers are falling behind.",
        "See which topics it wrote to: a device stuck in a loop keeps to its own.",
        "Limit the client's message size and rate, or disconnect it.",
    ),
    "malformed": (
        "Check whether the broker crashed or restarted at this time.",
        "One broken rule, repeated, suggests faulty firmware. Many different ones suggest fuzzing.",
        "Bring the broker up to date.",
    ),
    "sensor-anomaly": (
        "Compare the first sensor named with a local gauge or a neighbouring sensor.",
        "Ask whether there was maintenance, calibration or a change of set point.",
        "Look for network incidents on the device that publishes the reading.",
    ),
    "snooping": (
        "Find out whether the client is a dashboard or a logger of yours.",
        "If it is a sensor, treat it as taken over: it has read every message since.",
        "Give each client an access list on the broker, limited to its own topics.",
    ),
    "impersonation": (
        "Ask whether the device was replaced, or its settings copied to another.",
        "Distrust the readings sent under this name since the incident began.",
        "Give each device a login of its own, tied to its client id and topics.",
    ),
    "silence": (
        "Check the device's power, battery and link.",
        "Look for a new device that uses its address or its client id.",
    ),
    "new-device": (
        "Match its address and name with your inventory and your DHCP leases.",
        "If nobody knows it, find its switch port or access point.",
    ),
}
_GENERAL = (
    "Ask whether the device was updated, moved or reconfigured at this time.",
    "Open the traffic with the filter, and see whether you know its peers.",
    "Compare it with others of its type: if they all changed, it is probably an update.",
)


def what_to_check(*kinds: str | None) -> list[str]:
    """For the first of `kinds` that has advice of its own."""
    return [*next((_ADVICE[kind] for kind in kinds if kind in _ADVICE), _GENERAL), _IF_EXPECTED]
