"""Every log format. The first whose signs a header shows is the one."""

from flowwarden.sources.logs import argus, exported_flows, filterlog, gcp, nfdump, suricata, vpc
from flowwarden.sources.logs.zeek_logs import ZEEK_LOGS

FORMATS = (
    exported_flows.EXPORT,
    *ZEEK_LOGS,
    suricata.EVE,
    argus.ARGUS,
    nfdump.CSV,
    vpc.VPC,
    gcp.GCP,
)
# These have no header, and are known by their `phrase`.
MESSAGE_FORMATS = (filterlog.FILTERLOG,)
