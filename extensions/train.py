"""The workload for profile-guided builds. Prints its best time over five rounds."""

import timeit

import flow


def graph(size: int) -> str:
    lines = ["func.func @main(%v0: i32) -> i32 {"]
    for n in range(size):
        lines += [
            f"  %c{n} = arith.constant {n} : i32",
            f"  %k{n} = arith.muli %c{n}, %c{n} : i32",
            f"  %a{n} = arith.xori %v{n}, %k{n} : i32",
            f"  %b{n} = arith.xori %v{n}, %k{n} : i32",
            f"  %v{n + 1} = arith.muli %a{n}, %b{n} : i32",
        ]
    return "\n".join([*lines, f"  return %v{size} : i32", "}"])


graphs = [graph(size) for size in (10, 100, 1000)] * 5
rounds = timeit.repeat(lambda: [flow.compile_graph(flow.optimize(g)) for g in graphs], number=1)
print(f"{min(rounds):.3f} s")
