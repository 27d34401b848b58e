import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowwarden.errors import InputError

if TYPE_CHECKING:
    from flowwarden.store.accounts import AccountRole
    from flowwarden.store.connection import Store


def _name(help: str) -> Any:
    return typer.Option(metavar="NAME", help=help)


def accounts(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The console's folder.")],
    add: Annotated[str | None, _name("Add an account, and ask for its password.")] = None,
    role: Annotated[str | None, typer.Option(help="viewer, analyst or admin.")] = None,
    site: Annotated[list[str] | None, _name("Only this site. Repeatable.")] = None,
    oidc: Annotated[
        bool, typer.Option("--oidc", help="It signs in through OpenID Connect, with no password.")
    ] = False,
    change: Annotated[str | None, _name("Give an account this --role, or these sites.")] = None,
    all_sites: Annotated[
        bool, typer.Option("--all-sites", help="With --change: give it every site.")
    ] = False,
    set_password: Annotated[str | None, _name("Ask for an account's new password.")] = None,
    remove: Annotated[str | None, _name("Remove an account, with its tokens.")] = None,
    add_token: Annotated[str | None, _name("Print an API token for an account.")] = None,
    add_site: Annotated[str | None, _name("Print the key with which a site reports here.")] = None,
    revoke_site: Annotated[str | None, _name("Refuse a site's key. Its incidents stay.")] = None,
) -> None:
    """List or change who may use a console, and which sites report to it.

    Example: flowwarden accounts --state hub --add ada --role admin
    """
    from flowwarden.store import accounts as book
    from flowwarden.store import site_links
    from flowwarden.store.answers import login_name
    from flowwarden.store.database import open_store
    from flowwarden.store.store_errors import FILE_NAME

    actions = (add, change, set_password, remove, add_token, add_site, revoke_site)
    if sum(each is not None for each in actions) > 1:
        raise InputError("do one thing at a time")
    if (role or site or oidc or all_sites) and add is None and change is None:
        raise InputError("--role, --site, --all-sites and --oidc go with --add or --change")
    if site and all_sites:
        raise InputError("give --site or --all-sites, not both")
    if "" in (site or ()):
        raise InputError("--site needs a site's name")
    if change is not None and (oidc or not (role or site or all_sites)):
        raise InputError("--change takes --role, --site or --all-sites")
    is_new = (add, add_site) != (None, None) and not (state.expanduser() / FILE_NAME).exists()
    author = f"{login_name()} (command line)"
    with closing(open_store(state, create=is_new)) as store:
        if add is not None:
            account = book.Account(book.account_name(add), _role(role), site or None)
            book.check_new_account(store, account)
            book.add_account(store, account, None if oidc else _ask_password(), author)
        elif change is not None:
            old = book.account_named(store, change)
            sites = None if all_sites else site or old.sites
            new = replace(old, role=_role(role or old.role), sites=sites)
            book.change_rights(store, new, author)
        elif set_password is not None:
            account = book.account_named(store, set_password)
            book.set_password(store, account, _ask_password(), author)
        elif remove is not None:
            book.remove_account(store, book.account_named(store, remove), author)
        elif add_token is not None:
            name = book.account_named(store, add_token).name
            typer.echo(book.add_token(store, name, "command line", book.TOKEN_DAYS, author))
        elif add_site is not None:
            typer.echo(site_links.add_site(store, add_site, author))
        elif revoke_site is not None:
            site_links.revoke_site(store, revoke_site, author)
        if add_token is None and add_site is None:
            _list(store)


def _role(typed: str | None) -> "AccountRole":
    from flowwarden.store.accounts import AccountRole

    try:
        return AccountRole((typed or "").lower())
    except ValueError:
        raise InputError("give --role viewer, analyst or admin") from None


def _ask_password() -> str:
    """A script gives it as one line of standard input."""
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    return sys.stdin.readline().rstrip("\r\n")


def _list(store: "Store") -> None:
    from flowwarden.store.accounts import has_accounts, read_accounts
    from flowwarden.store.site_links import read_links

    if not has_accounts(store):
        typer.echo("No accounts: the console's token lets its holder do everything.")
    for each in read_accounts(store):
        sites = ", ".join(each.sites or ["all sites"])
        way = "password" if each.has_password else "OpenID Connect"
        typer.echo(f"{each.role:8} {each.name}  ({sites}; {way})")
    for link in read_links(store):
        typer.echo(f"{'site':8} {link['name']}{'' if link['key'] else '  (key revoked)'}")
