/** A sighting of an event that the lake holds and Postgres does not. */
export interface PastSighting {
  subject: string;
  is_private: boolean;
  /** All its columns. */
  json: string;
}

/** Resolves to the past sightings that have each hash or URL. A value without any may be left out. */
export type History = (values: string[]) => Promise<Map<string, PastSighting[]>>;

/** The sightings as a statement's parameter. */
export function pastParameter(past: PastSighting[]): string | null {
  return past.length > 0 ? `[${[...new Set(past.map(({ json }) => json))].join()}]` : null;
}
