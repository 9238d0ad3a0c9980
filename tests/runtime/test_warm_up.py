"""The work that starts in the background when the extension loads."""

from tests.processes import output_of

START = """
    import os, sys, time, warnings
    import nbcompiler
    from nbcompiler.runtime.jit import loader, warm_up
    warm_up.BUSY = float("inf")
    thread = warm_up.warm_up()
"""


def test_it_leaves_the_first_call_only_its_own_code_and_spares_warning_filters_and_forks(tmp_path):
    program = """
    count = 0
    while thread.is_alive():
        warnings.filterwarnings("ignore", f"mine {(count := count + 1)}$")
        if count % 40 == 0 and hasattr(os, "fork") and not os.fork():
            os._exit(0)
        time.sleep(0.02)
    assert sum("mine" in str(entry[1]) for entry in warnings.filters) == count
    assert "numba" in sys.modules and loader.machine_code.cache_info().currsize == len(loader.RUNTIME)
    assert nbcompiler.define("def f(x): return x * 2").f(4) == 8
    print(loader.machine_code.cache_info().currsize - len(loader.RUNTIME))
    """
    assert output_of(START + program, NBCOMPILER_CACHE_DIR=str(tmp_path)) == "1\n"


def test_it_waits_while_the_program_is_busy_and_does_not_hold_up_its_exit():
    program = """
    stop = time.process_time() + 0.2
    while time.process_time() < stop:
        pass
    import atexit
    atexit.register(lambda: print("numba" in sys.modules, thread.is_alive()))
    """
    assert output_of(START.replace('float("inf")', "0") + program) == "False False\n"
