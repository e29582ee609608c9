from __future__ import annotations

from dataclasses import dataclass

import mxnet as mx


@dataclass
class Network:
    symbol: mx.sym.Symbol
    params: dict[str, mx.nd.NDArray]
    data: mx.nd.NDArray  # For its one input.

    def split_params(self) -> tuple[dict[str, mx.nd.NDArray], dict[str, mx.nd.NDArray]]:
        """Into arguments and auxiliary states."""
        arguments = [name for name in self.symbol.list_arguments() if name != "data"]
        states = self.symbol.list_auxiliary_states()
        return {n: self.params[n] for n in arguments}, {n: self.params[n] for n in states}

    def run(self, is_train: bool = False) -> list[mx.nd.NDArray]:
        arguments, states = self.split_params()
        arguments["data"] = self.data
        executor = self.symbol.bind(mx.cpu(), arguments, aux_states=states, grad_req="null")
        return list(executor.forward(is_train))
