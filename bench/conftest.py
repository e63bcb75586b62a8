"""Keeps saved runs short, and free of details that only name the machine."""


def pytest_benchmark_update_machine_info(machine_info):
    cpu = {name: machine_info["cpu"].get(name) for name in ("brand_raw", "count")}
    kept = {name: machine_info[name] for name in ("machine", "system", "python_version")}
    machine_info.clear()
    machine_info.update(kept, cpu=cpu)


def pytest_benchmark_update_commit_info(commit_info):
    commit_info.clear()
