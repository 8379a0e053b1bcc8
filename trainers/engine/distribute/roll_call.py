"""Which tasks are there. TensorFlow would wait for an absent one without naming it."""

import os
import socket
import time

from nin_keras.errors import InputError
from trainers.engine.distribute.tf_config import Address, Role


def roll_call(role: Role, timeout: float) -> None:
    """Listens on this task's port until every other task has been seen on its own."""
    deadline = time.monotonic() + timeout
    absent = [role.address(*task) for task in role.tasks if task != (role.job, role.index)]
    with listener(role):
        while absent := list(filter(is_silent, absent)):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The tasks did not all start within {timeout:g} s. Nothing answers at "
                    f"{', '.join(f'{host}:{port}' for host, port in absent)}. Start every task, "
                    "with the same cluster in TF_CONFIG, or raise `worker_timeout`."
                )
            time.sleep(0.2)


def listener(role: Role) -> socket.socket:
    port = role.address(role.job, role.index)[1]
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    try:
        # On every interface, as TensorFlow does next: the address may be a proxy's.
        return socket.create_server(
            ("", port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=both
        )
    except OSError as error:
        raise InputError(
            f"{role.name} cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            "Stop what uses it, or choose another in TF_CONFIG."
        ) from error


def is_silent(address: Address) -> bool:
    try:
        socket.create_connection(address, timeout=2).close()
    except OSError:
        return True
    return False
