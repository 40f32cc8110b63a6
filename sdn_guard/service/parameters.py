"""The parameters that several of the API's requests share."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from sdn_guard.service.search import Search
from sdn_guard.service.state import State

MAX_PAGE = 100_000


async def _state(request: Request) -> State:
    state: State = request.app.state.guard
    return state


async def _search(
    search: Annotated[str, Query(max_length=100, description=Search.__doc__)] = "",
) -> Search | None:
    return Search.parse(search) if search.strip() else None


Ours = Annotated[State, Depends(_state)]
Searched = Annotated[Search | None, Depends(_search)]
BlockId = Annotated[int, Path(ge=0, lt=2**53)]
Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
