"""The program of the child process: it embeds R through rpy2, and answers calls until its input ends.

It imports the standard library and rpy2 alone. numpy would load the system's C++ library before R can
load its own, which may be newer. rpy2's low-level interface is the same in versions 3.5 and 3.6.
"""

import os
import pickle
import queue
import struct
import sys
import threading
from typing import IO, Any

Node = tuple[str, Any, dict[str, Any]] | None
"""An R object as it crosses the pipe: None for NULL, or its type, its content and its attributes.

The content of a "list" is a list of nodes, and that of a "character" vector a list of texts and Nones.
That of the types in `NUMBERS` is their bytes, as R holds them.
"""

NUMBERS: dict[str, Any] = {"logical": "i", "integer": "i", "double": "d"}


class EmbeddedR:
    """R, started without any file of the user's, with the R files of rparity loaded."""

    def __init__(self, files: list[str]) -> None:
        from rpy2 import rinterface
        from rpy2.rinterface_lib import embedded, openrlib

        embedded.set_initoptions(("rparity", "--quiet", "--vanilla"))
        rinterface.initr(interactive=False)
        self._r, self._c = rinterface, openrlib
        self._vectors = {
            "logical": rinterface.BoolSexpVector,
            "integer": rinterface.IntSexpVector,
            "double": rinterface.FloatSexpVector,
        }
        self._drivers = rinterface.baseenv["new.env"](parent=rinterface.globalenv)
        for file in files:
            rinterface.baseenv["sys.source"](file, self._drivers)
        self._drivers["start_session"]()

    def answer(self, function: str, arguments: Node) -> Node:
        """What R's `guarded` makes of a call."""
        return self._node(self._drivers["guarded"](function, self._object(arguments)))

    def _object(self, node: Node) -> Any:
        if node is None:
            return self._r.NULL
        kind, content, attributes = node
        if kind == "list":
            vector = self._r.ListSexpVector([self._object(item) for item in content])
        elif kind == "character":
            vector = self._r.StrSexpVector(
                [self._r.NA_Character if text is None else text for text in content]
            )
        else:
            numbers = memoryview(content).cast(NUMBERS[kind])
            vector = self._vectors[kind].from_memoryview(numbers)
        for name, value in attributes.items():
            vector = self._r.baseenv["attr<-"](vector, name, self._object(value))
        return vector

    def _node(self, value: Any) -> Node:
        if value.typeof == self._r.RTYPES.NILSXP:
            return None
        attributes = {name: self._node(value.do_slot(name)) for name in value.list_attrs()}
        if value.typeof == self._r.RTYPES.VECSXP:
            return "list", [self._node(item) for item in value], attributes
        if value.typeof == self._r.RTYPES.STRSXP:
            return "character", [None if text is self._r.NA_Character else text for text in value], attributes
        kind = next(kind for kind, vector in self._vectors.items() if isinstance(value, vector))
        # rpy2's own memoryview would import numpy.
        start = getattr(self._c.rlib, "REAL" if kind == "double" else "INTEGER")(value.__sexp__._cdata)
        return kind, self._c.ffi.buffer(start, len(value) * struct.calcsize(NUMBERS[kind]))[:], attributes


def _listen(pipe: IO[bytes], requests: "queue.Queue[Any]") -> None:
    """Pass the requests on. When the parent is gone, end at once, even in the middle of a call."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def main() -> None:
    """Serve on standard input and output, which R itself never gets to see."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    r = EmbeddedR(sys.argv[1:])
    while True:
        folder, function, arguments = requests.get()
        os.chdir(folder)
        pickle.dump(r.answer(function, arguments), outgoing)
        outgoing.flush()


if __name__ == "__main__":
    main()
