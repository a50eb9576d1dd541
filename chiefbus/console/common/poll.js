// Asking again and again, while someone can see the answer.

/**
 * Runs `task` now, and `ms` after each run has ended; never twice at once, and never in a hidden tab.
 * Returns a function that asks for a run without the wait.
 */
export function poll(task, ms) {
  let timer, isRunning, isWanted;

  async function run() {
    clearTimeout(timer);
    isWanted = true;
    if (isRunning || document.hidden) return;
    [isRunning, isWanted] = [true, false];
    try {
      await task();
    } finally {
      isRunning = false;
      timer = setTimeout(run, isWanted ? 0 : ms);
    }
  }

  document.addEventListener("visibilitychange", run);
  timer = setTimeout(run);
  return run;
}
