import { z } from 'zod';

/** A schema as plain data: which keys a section has, and what each is for. */
export interface Outline {
  description?: string;
  default?: unknown;
  format?: string;
  properties?: Record<string, Outline>;
  required?: string[];
  items?: Outline;
  anyOf?: Outline[];
  /** The forms of a section in which one key decides which others it has. */
  oneOf?: Outline[];
  const?: unknown;
  enum?: unknown[];
}

export function outlineOf(schema: z.ZodType): Outline {
  return z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }) as Outline;
}

/** The keys of a section. It also finds them if the option has another form as well, such as `ssl: true`. */
export function keysOf(outline: Outline | undefined): Record<string, Outline> {
  return outline?.properties ?? outline?.anyOf?.find((form) => form.properties)?.properties ?? {};
}

export function childOf(outline: Outline | undefined, key: PropertyKey): Outline | undefined {
  return typeof key === 'number' ? outline?.items : keysOf(outline)[String(key)];
}

/** The key whose value chooses among a section's forms. */
export const choiceOf = ({ oneOf }: Outline): string =>
  Object.keys(oneOf?.[0]?.properties ?? {}).find((key) => ['type', 'mechanism'].includes(key)) ?? '';

/** The values of that key which choose `form`. */
export function choicesOf(form: Outline, key: string): unknown[] {
  const { const: only, enum: several } = form.properties?.[key] ?? {};
  return several ?? [only];
}

/** The form that `section` has chosen, or the outline itself if it has only one. */
export function formOf(outline: Outline | undefined, section: unknown): Outline | undefined {
  if (!outline?.oneOf) return outline;
  const chosen = String((section as Record<string, unknown> | undefined)?.[choiceOf(outline)]).toLowerCase();
  return outline.oneOf.find((form) => choicesOf(form, choiceOf(outline)).includes(chosen)) ?? outline;
}
