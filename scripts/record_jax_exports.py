"""Export small functions with JAX, for the tests of `io::Exported`.

Run it from the project's root, with `jax`, `flatbuffers` and `safetensors` installed.
"""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from safetensors.numpy import save_file

DESTINATION = Path("tests/suite/stored/jax")


def model(layer: dict[str, jax.Array], unused: jax.Array, x: jax.Array, key: jax.Array) -> tuple[jax.Array, ...]:
    hidden = jax.scipy.special.erf(x @ layer["weight"] + layer["bias"])
    total, _ = jax.lax.scan(lambda carry, row: (jnp.tanh(carry + row), None), hidden[0], hidden)
    return total, jax.lax.top_k(hidden, 2)[1], jax.random.uniform(key, (3,)), hidden.T


def by_platform(x: jax.Array) -> jax.Array:
    return jax.lax.platform_dependent(x, cpu=lambda x: x + 1, default=lambda x: x - 1)


def host_call_in_loop(handle: jax.Array) -> jax.Array:
    call = jax.ffi.ffi_call("tracewright_host_call", jax.ShapeDtypeStruct((), handle.dtype))
    return jax.lax.while_loop(lambda handle: handle > 0, lambda handle: call(handle, index=0), handle)


def exported(
    function: Callable[..., object], *arguments: object, platforms: tuple[str, ...] = ("cpu",)
) -> export.Exported:
    return export.export(jax.jit(function), platforms=platforms)(*arguments)


def write_every_form(name: str, function: export.Exported) -> None:
    (DESTINATION / f"{name}.mlir").write_text(function.mlir_module())
    (DESTINATION / f"{name}.mlirbc").write_bytes(function.mlir_module_serialized)
    (DESTINATION / f"{name}.jax").write_bytes(function.serialize())


def main() -> None:
    # Source locations would put this machine's paths in the files.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    DESTINATION.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    bias, weight, x = (random.normal(size=shape).astype(np.float32) / 2 for shape in [(4,), (3, 4), (2, 3)])
    unused = np.zeros(5, np.int32)
    key = jax.random.key(7)
    arguments = ({"weight": weight, "bias": bias}, unused, x, key)
    function = exported(model, *arguments)
    write_every_form("model", function)
    leaves = {"arguments": [bias, weight, unused, x, jax.random.key_data(key)], "results": function.call(*arguments)}
    values = {f"{role}.{at}": np.array(leaf, order="C") for role in leaves for at, leaf in enumerate(leaves[role])}
    save_file(values, DESTINATION / "model.safetensors")

    write_every_form("dynamic", exported(lambda x: x + 1, jax.ShapeDtypeStruct(export.symbolic_shape("b, 3"), x.dtype)))
    (DESTINATION / "lapack.jax").write_bytes(exported(jnp.linalg.cholesky, np.eye(3, dtype=np.float32)).serialize())
    for name, platforms in [("tpu_and_cpu", ("tpu", "cpu")), ("tpu_and_rocm", ("tpu", "rocm"))]:
        (DESTINATION / f"{name}.jax").write_bytes(exported(by_platform, bias, platforms=platforms).serialize())
    allowed = [export.DisabledSafetyCheck.custom_call("tracewright_host_call")]
    calling = export.export(jax.jit(host_call_in_loop), disabled_checks=allowed)(np.uint32(1))
    (DESTINATION / "host_call_in_loop.mlirbc").write_bytes(calling.mlir_module_serialized)


if __name__ == "__main__":
    main()
