"""Training the policy that selects sites (paper 3, eqs 12 to 19), by PPO on made-up federations."""

import importlib.util
from dataclasses import dataclass
from typing import Any

from ..proto.errors import BractError
from ..strategies import Reputation
from ..strategies.selection import Policy, Selection


@dataclass(frozen=True)
class TrainedPolicy:
    policy: Policy
    rewards: dict[str, float]
    """The mean reward a round of each way to select, on federations that the training did not see."""

    @property
    def toml(self) -> str:
        """A table for the end of a `federation.toml`."""
        rows = "".join(f"    {row},\n" for row in self.policy.hidden)
        return f"\n[strategy.policy]\nhidden = [\n{rows}]\noutput = {self.policy.output}\n"


def train_policy(*, steps: int = 300_000, seed: int = 0, spread: float = 5, cost: float = 1) -> TrainedPolicy:
    """`spread` is how many times slower a slow site is than a fast one. `cost` weighs time against reputation."""
    if not (steps >= 1 and 0 <= seed < 2**32 and 1 <= spread <= 1000 and 0 <= cost <= 1000):
        raise BractError(
            "A setting is out of range.", "Give steps from 1, a seed from 0, spread 1 to 1000 and cost 0 to 1000."
        )
    if not importlib.util.find_spec("stable_baselines3"):
        raise BractError("Training a policy needs Stable-Baselines3.", "Install it: pip install 'bract[rl]'.")
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    from .fleet import Fleet, mean_reward

    torch.set_num_threads(1)
    fleets = make_vec_env(lambda: Fleet(spread, cost), 16, seed)
    shape = {"net_arch": {"pi": [8], "vf": [32, 32]}}
    # A round has more steps the more sites rest, so discounting by the step would favour resting.
    settings: dict[str, Any] = {"gamma": 1, "n_steps": 128, "batch_size": 256, "n_epochs": 5}
    agent = PPO("MlpPolicy", fleets, lambda left: 0.01 * left, policy_kwargs=shape, seed=seed, device="cpu", **settings)
    agent.learn(steps)
    weights = agent.policy.state_dict()
    hidden, output = (
        torch.column_stack([weights[f"{layer}.weight"], weights[f"{layer}.bias"]]).double()
        for layer in ("mlp_extractor.policy_net.0", "action_net")
    )
    policy = Policy(hidden=hidden.round(decimals=4).tolist(), output=(output[1] - output[0]).round(decimals=4).tolist())
    ways: tuple[Selection, ...] = ("learnt", "random", "fastest", "all")
    strategies = {way: Reputation(selection=way, policy=policy) for way in ways}
    return TrainedPolicy(policy, {way: mean_reward(each, spread, cost) for way, each in strategies.items()})
