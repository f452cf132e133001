from heta_core.attacks.registry import ATTACKS


def get_fast_settings(method):
    """Return keyword arguments that reduce the running time of the attack named `method`."""
    settings = {"samples": 2, "iterations": 3, "per_round": 30, "episodes": 4}
    settings |= {"copies": 1, "surrogates": ("han", "rgcn"), "guides": ("rgcn",)}
    return {name: value for name, value in settings.items() if name in ATTACKS[method].model_fields}
