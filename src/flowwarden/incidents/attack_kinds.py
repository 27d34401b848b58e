"""The attacks that counts can point to."""

from flowwarden.incidents.kinds import Kind, Technique

DENIAL_OF_SERVICE = "Attempted Denial of Service"
SCAN = Kind(
    "scan",
    "a scan",
    advice=(
        "Find out whether the source is an inventory tool or a scanner of yours.",
        "See which ports answered: those are what it will try next.",
        "If the source is a device, isolate it. Scanning is how most IoT malware spreads.",
    ),
    category="Detection of a Network Scan",
    technique=Technique("T1046", "Network Service Discovery"),
)
FLOOD = Kind(
    "flood",
    "a flood",
    advice=(
        "Check that the target still serves its usual clients.",
        "With one source, block it at the switch. Very many sources are probably forged, so "
        "limit the rate upstream.",
        "Look for quieter incidents at the same time: a flood can be cover.",
    ),
    category=DENIAL_OF_SERVICE,
    technique=Technique("T1498", "Network Denial of Service"),
)
BRUTE_FORCE = Kind(
    "brute-force",
    "password guessing",
    advice=(
        "Look in the server's log for a login from this source that succeeded.",
        "If one did, change that password and review what the session did.",
        "One name tried again and again is more likely a device with an outdated password.",
    ),
    category="Attempted User Privilege Gain",
    technique=Technique("T1110", "Brute Force"),
)
SLOW_DOS = Kind(
    "slow-dos",
    "a slow denial of service",
    advice=(
        "Check how close the server is to its limit of connections.",
        "Close this source's connections, and limit how many one address may hold.",
        "On a broker, cap the keep-alive (max_keepalive in Mosquitto).",
    ),
    category=DENIAL_OF_SERVICE,
    technique=Technique("T1499", "Endpoint Denial of Service"),
)
PUBLISH_FLOOD = Kind(
    "publish-flood",
    "a publish flood",
    advice=(
        "Check the broker's queues and memory, and whether subscribers are falling behind.",
        "See which topics it wrote to: a device stuck in a loop keeps to its own.",
        "Limit the client's message size and rate, or disconnect it.",
    ),
    category=DENIAL_OF_SERVICE,
    technique=Technique("T1499", "Endpoint Denial of Service"),
)
MALFORMED = Kind(
    "malformed",
    "fuzzing with malformed MQTT",
    advice=(
        "Check whether the broker crashed or restarted at this time.",
        "One broken rule, repeated, suggests faulty firmware. Many different ones suggest fuzzing.",
        "Bring the broker up to date.",
    ),
    category="Generic Protocol Command Decode",
    technique=Technique("T1210", "Exploitation of Remote Services"),
)
SIGNATURE = Kind(
    "signature",
    "an alert of a signature engine",
    advice=(
        "Look the rule up by its id, and read what it matches.",
        "Find the connection in Suricata's log by its Community ID, and see whether it succeeded.",
        "If the rule does not suit this site, disable it in Suricata.",
    ),
)
ATTACK_KINDS = (SCAN, FLOOD, BRUTE_FORCE, SLOW_DOS, PUBLISH_FLOOD, MALFORMED)
ATTACK_PHRASES = {kind.name: kind.phrase for kind in ATTACK_KINDS}
