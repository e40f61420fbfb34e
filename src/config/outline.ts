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
  /** The forms of a section whose `type` decides which keys it has. */
  oneOf?: Outline[];
  const?: unknown;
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

/** The form that a section's `type` names, or the outline itself if it has only one. */
export function formOf(outline: Outline | undefined, section: unknown): Outline | undefined {
  return (
    outline?.oneOf?.find((form) => form.properties?.type?.const === (section as { type?: unknown } | undefined)?.type) ?? outline
  );
}
