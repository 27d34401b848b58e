import pytest

from flowwarden.api.device_names import read_names
from flowwarden.errors import InputError


def names_in(tmp_path, text):
    (tmp_path / "names.csv").write_text(text)
    return read_names(tmp_path / "names.csv")


def test_names_and_addresses_are_text(tmp_path):
    numbers = "address,name\n10.2.0.20,007\n10.2.0.21,1.10\n"
    assert names_in(tmp_path, numbers) == {"10.2.0.20": "007", "10.2.0.21": "1.10"}
    grouped = "address;name;value\n192.168.100.120;PLC;1,5\n"
    assert names_in(tmp_path, grouped) == {"192.168.100.120": "PLC"}


def test_a_row_with_no_address_is_skipped_and_named(tmp_path, caplog):
    assert names_in(tmp_path, "ip,name\n10.2.0.20,PLC\nDHCP,laptop\n") == {"10.2.0.20": "PLC"}
    assert "'DHCP' for 'laptop'" in caplog.text
    with pytest.raises(InputError, match="no row has an IP address"):
        names_in(tmp_path, "ip,name\nDHCP,laptop\n")
