"""Every log format. The first whose signs a header shows is the one."""

from flowwarden.sources.logs import (
    argus,
    emqx,
    exported_flows,
    filterlog,
    gcp,
    mosquitto,
    nfdump,
    suricata,
    vpc,
)
from flowwarden.sources.logs.zeek_logs import ZEEK_LOGS

FORMATS = (
    exported_flows.EXPORT,
    *ZEEK_LOGS,
    suricata.EVE,
    argus.ARGUS,
    nfdump.CSV,
    vpc.VPC,
    gcp.GCP,
    emqx.JSON,
)
# These have no header, and are known by their `phrase`.
MESSAGE_FORMATS = (emqx.TEXT, mosquitto.MOSQUITTO, filterlog.FILTERLOG)
BROKER_LOGS = (emqx.JSON.name, mosquitto.MOSQUITTO.name)
