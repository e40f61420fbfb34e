import type { Simulator } from './index.js';

const DAY = 86_400;

export const MADE_UP_FAMILIES = ['ExampleLocker', 'MockStealer', 'FauxRAT', 'SampleBot', 'CVE-2099-0001'];

export interface Scenario {
  families: string[];
  /** Of history. */
  days: number;
  /** Entries for each family, on average. */
  perHour: number;
}

/** Gives the simulator a past and a steady flow, with one crowded second and one broken entry to show what becomes of them. */
export function populate({ clock, feeds }: Simulator, { families, days, perHour }: Scenario): void {
  const now = clock.now();
  for (const name of families) feeds.family(name).keepFlowing(perHour, now - days * DAY);
  const [first] = families;
  if (first === undefined || days < 2) return;
  const yesterday = Math.floor(now / DAY) * DAY - DAY;
  feeds.family(first).add(yesterday, { count: 1010 });
  feeds.family(first).add(yesterday + 60, { fields: { sha1: 'not a hash' } });
}
