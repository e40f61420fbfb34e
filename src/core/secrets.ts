// threatweir never prints a secret on purpose. This module redacts those that libraries and services echo in error messages.
const secrets = new Set<string>();

/** Shorter strings occur in ordinary text, so blanking them would give them away and garble the rest. */
const SHORTEST_SECRET = 4;

/** Registers a value for redaction for the life of the process, with its base64, URL and JSON encodings. Returns the value. */
export function registerSecret(value: string): string {
  if (value.length < SHORTEST_SECRET || secrets.has(value)) return value;
  const base64 = Buffer.from(value).toString('base64').replace(/=+$/, '');
  const percentEncoded = encodeURIComponent(Buffer.from(value).toString());
  for (const form of [value, base64, percentEncoded, JSON.stringify(value).slice(1, -1)]) secrets.add(form);
  return value;
}

/** Forgets every secret. Tests call this, since many commands run in their one process. */
export function forgetSecrets(): void {
  secrets.clear();
}

export function redact(text: string): string {
  const longestFirst = [...secrets].sort((a, b) => b.length - a.length);
  return longestFirst.reduce((clean, secret) => clean.replaceAll(secret, '[redacted]'), text);
}
