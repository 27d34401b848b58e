"""The vocabulary of each protocol that has operations, by its application number."""

from functools import cache

from flowwarden.plugins import installed
from flowwarden.protocols.bacnet.bacnet_vocabulary import BACNET_VOCABULARY
from flowwarden.protocols.coap.coap_vocabulary import COAP_VOCABULARY
from flowwarden.protocols.dnp3.dnp3_vocabulary import DNP3_VOCABULARY
from flowwarden.protocols.enip.enip_vocabulary import ENIP_VOCABULARY
from flowwarden.protocols.goose.goose_vocabulary import GOOSE_VOCABULARY
from flowwarden.protocols.iec104.iec104_vocabulary import IEC104_VOCABULARY
from flowwarden.protocols.mms.mms_vocabulary import MMS_VOCABULARY
from flowwarden.protocols.modbus.modbus_vocabulary import MODBUS_VOCABULARY
from flowwarden.protocols.opcua.opcua_vocabulary import OPCUA_VOCABULARY
from flowwarden.protocols.profinet.profinet_vocabulary import PROFINET_VOCABULARY
from flowwarden.protocols.s7.s7_vocabulary import S7_VOCABULARY
from flowwarden.protocols.s7plus.s7plus_vocabulary import S7PLUS_VOCABULARY
from flowwarden.protocols.vocabulary import Subject, Vocabulary

_ALL = (
    MODBUS_VOCABULARY,
    DNP3_VOCABULARY,
    S7_VOCABULARY,
    IEC104_VOCABULARY,
    ENIP_VOCABULARY,
    BACNET_VOCABULARY,
    COAP_VOCABULARY,
    MMS_VOCABULARY,
    GOOSE_VOCABULARY,
    S7PLUS_VOCABULARY,
    OPCUA_VOCABULARY,
    PROFINET_VOCABULARY,
)
VOCABULARIES = {int(each.application): each for each in _ALL}


def vocabulary_of(application: int) -> Vocabulary:
    """One with no words for a protocol that has brought none."""
    known = VOCABULARIES.get(application) or _installed().get(application)
    return known or Vocabulary(application, f"protocol {application}", {}, {}, _text_of)


@cache
def _installed() -> dict[int, Vocabulary]:
    """Those that other packages name in their `flowwarden.vocabularies` entry points."""
    return {each.application: each for each in installed("vocabularies")}


def _text_of(subject: Subject) -> str:
    return subject.text
