/** The words that differ between the API's documents, which use neutral ones, and the vendor's service. */
export const WIRE_NAMES = {
  neutral: { envelope: 'root', pathWord: 'scale', labelHeader: 'X-Scale-Token', cloudName: 'cloud' },
  reversinglabs: { envelope: 'rl', pathWord: 'tiscale', labelHeader: 'X-TiScale-Token', cloudName: 'TiCloud' },
};

export type WireNames = typeof WIRE_NAMES.neutral;
