import dataclasses

from algoperf.workload.overrides import check_choice, check_limits, check_widths

NODE_FEATURES, EDGE_FEATURES = 9, 3
LAYER_NORM_EPSILON = 1e-6


@dataclasses.dataclass(frozen=True)
class Config:
    embedding_width: int = 256
    hidden: tuple[int, ...] = (256,)
    rounds: int = 5
    activation: str = "relu"
    tasks: int = 128

    def __post_init__(self) -> None:
        check_limits(self, embedding_width=(1, 8192), rounds=(1, 64), tasks=(1, 8192))
        check_widths(self, "hidden")
        check_choice(self, "activation", "relu", "gelu", "silu")

    def input_widths(self, round_: int) -> tuple[int, int, int]:
        """Of a round's edge, node and graph updates. The graph's state starts as `tasks` zeros."""
        new = self.hidden[-1]
        old, graph = (new, new) if round_ else (self.embedding_width, self.tasks)
        return 3 * old + graph, old + 2 * new + graph, 2 * new + graph
