import { deadLetters } from './dead-letter.js';
import { detections } from './detection.js';
import { gaps } from './gap.js';
import type { Kind } from './kind.js';

/** Every record kind. Each has a topic, a table and a folder in the lake. */
export const KINDS: Kind[] = [detections, gaps, deadLetters];
