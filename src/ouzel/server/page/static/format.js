// Figures, as people read them.

export const count = (number) => Math.round(number).toLocaleString("en");
export const rate = (number) =>
  number < 100 ? number.toFixed(number < 1 && number ? 2 : 1) : count(number);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function size(bytes) {
  const mebibytes = bytes / 2 ** 20;
  if (mebibytes >= 1024) return `${(mebibytes / 1024).toFixed(2)} GiB`;
  return `${mebibytes.toFixed(mebibytes && mebibytes < 10 ? 1 : 0)} MiB`;
}

export function duration(seconds) {
  const whole = Math.max(1, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  if (whole < 600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.round(whole / 60)} min`;
}
