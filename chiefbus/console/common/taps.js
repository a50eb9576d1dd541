// One tap is one action. A press opens a dialog, closes one or moves a row, so its twin could land on anything.

const TWIN_MS = 1000;
const TWIN_PX = 32;

let last = null; // the latest click on a button, or twin of one

function isTwin(click) {
  if (!last || click.timeStamp - last.timeStamp > TWIN_MS) return false;
  const isByKey = click.detail === 0;
  if (isByKey) return click.target === last.target;
  return Math.hypot(click.clientX - last.clientX, click.clientY - last.clientY) < TWIN_PX;
}

/** Drops a click that follows one on any of these `buttons`, at the same spot on the screen. */
export function ignoreTwinClicks(buttons) {
  function judge(click) {
    const isDropped = isTwin(click);
    last = isDropped || click.target.closest(buttons) ? click : null;
    if (!isDropped) return;
    click.preventDefault();
    click.stopPropagation();
  }

  addEventListener("click", judge, { capture: true });
  addEventListener("keydown", ({ key }) => {
    if (key !== "Enter" && key !== " ") last = null;
  });
}
