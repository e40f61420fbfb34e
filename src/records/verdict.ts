/** The verdicts, from the least severe to the most. */
export const VERDICTS = ['unknown', 'known', 'suspicious', 'malicious'] as const;
export type Verdict = (typeof VERDICTS)[number];

const SYNONYMS = new Map<string, Verdict>([
  ...VERDICTS.flatMap((verdict, number): [string, Verdict][] => [
    [verdict, verdict],
    [String(number), verdict],
  ]),
  ['goodware', 'known'],
  ['clean', 'known'],
]);

/** A classification that this version does not know is `unknown`. Records keep the original beside it. */
export function verdictOf(classification: string | null | undefined): Verdict {
  return SYNONYMS.get(classification?.trim().toLowerCase() ?? '') ?? 'unknown';
}

export function isWorse(verdict: Verdict, than: Verdict): boolean {
  return VERDICTS.indexOf(verdict) > VERDICTS.indexOf(than);
}

export const isBad = (verdict: Verdict): boolean => isWorse(verdict, 'known');
