// Reads a record whose optional fields may be bad. It needs no rule for each field: a value that the schema refuses is left out,
// and the schema then decides whether the record can do without it. If it cannot, the part around that value is left out next.
import type { z } from 'zod';
import type { Json } from '../core/json.js';

/** A value that was left out of a record. */
export interface DroppedField {
  /** Its path in the record as that was served, with dots between the names and the positions. */
  field: string;
  value: Json;
  reason: string;
}

export interface FieldRules {
  /** With false, any bad field makes the record invalid. Default: true. */
  lenient?: boolean;
  /** The paths that the schema allows to be absent, but without which the record would mislead. */
  needed?: RegExp;
  /** The paths of lists in which position matters, so that a bad member takes the whole list with it. */
  whole?: RegExp;
}

export type FieldsResult<T> =
  { data: T; dropped: DroppedField[]; error?: never } | { data?: never; dropped?: never; error: z.ZodError };

type Container = Record<string, Json>;

const isContainer = (value: unknown): value is Container => typeof value === 'object' && value !== null;

/** One part of a record, which knows what has been left out below it. */
class Part {
  private readonly children = new Map<string, Part>();
  /** For a list, the original position of each member of its last `remainder`. */
  private positions: string[] = [];
  reason?: string;

  constructor(
    private readonly value: Json,
    readonly field = '',
  ) {}

  /**
   * The innermost part on a path through the last `remainder`. A name that the record lacks is passed over: either the field
   * is missing, so that the part which needs it is at fault, or the schema has added that level itself.
   */
  find([step, ...rest]: PropertyKey[], whole?: RegExp): Part {
    if (step === undefined || !isContainer(this.value) || whole?.test(this.field)) return this;
    const name = String(Array.isArray(this.value) ? (this.positions[Number(step)] ?? step) : step);
    if (!Object.hasOwn(this.value, name) || this.children.get(name)?.reason !== undefined) return this.find(rest, whole);
    const child = this.children.get(name) ?? new Part(this.value[name] ?? null, this.field ? `${this.field}.${name}` : name);
    this.children.set(name, child);
    return child.find(rest, whole);
  }

  /** A copy of the value without what has been left out. */
  remainder(): Json {
    if (this.children.size === 0) return this.value;
    const kept = Object.entries(this.value as Container).flatMap(([name, member]): [string, Json][] => {
      const child = this.children.get(name);
      return child?.reason === undefined ? [[name, child ? child.remainder() : member]] : [];
    });
    this.positions = kept.map(([name]) => name);
    return Array.isArray(this.value) ? kept.map(([, member]) => member) : Object.fromEntries(kept);
  }

  dropped(): DroppedField[] {
    const { field, value, reason } = this;
    return reason === undefined ? [...this.children.values()].flatMap((child) => child.dropped()) : [{ field, value, reason }];
  }
}

/** Parses `value`, leaving out the bad fields that it can do without. If that is not enough, `error` is about `value` as given. */
export function readFields<T>(schema: z.ZodType<T>, value: Json, rules: FieldRules = {}): FieldsResult<T> {
  const { lenient = true, needed, whole } = rules;
  const { data, error } = schema.safeParse(value);
  if (!error) return { data, dropped: [] };
  if (!lenient) return { error };
  const record = new Part(value);
  // Each round leaves out at least one more part, so the loop ends.
  for (let { issues } = error; ;) {
    const faults = issues.map(({ path, message }) => ({ part: record.find(path, whole), path, message }));
    if (faults.some(({ part }) => part === record || needed?.test(part.field))) return { error };
    for (const { part, path, message } of faults) {
      const name = String(path.at(-1));
      part.reason ??= typeof path.at(-1) === 'number' || part.field.endsWith(name) ? message : `${name}: ${message}`;
    }
    const result = schema.safeParse(record.remainder());
    if (result.success) return { data: result.data, dropped: record.dropped() };
    issues = result.error.issues;
  }
}
