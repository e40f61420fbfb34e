const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
];

export const number = (value) => value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
export const compact = (value) => value.toLocaleString('en', { notation: 'compact' });
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
export const rate = (perMinute) => (perMinute === null ? '–' : number(perMinute));
export const sum = (numbers) => numbers.reduce((total, one) => total + one, 0);
export const words = (name) => name.replaceAll('_', ' ').replace(/^./, (first) => first.toUpperCase());

export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${(value / 1000 ** power).toLocaleString('en', { maximumSignificantDigits: 3 })} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

export const time = (value) => new Date(value).toISOString().slice(0, 19).replace('T', ' ');

/** `now` is the server's time, since the browser's clock may be wrong. */
export function ago(value, now) {
  const seconds = Math.max(0, (new Date(now) - new Date(value)) / 1000);
  const [unit, size] = UNITS.find(([, length]) => seconds >= length) ?? ['s', 1];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}
