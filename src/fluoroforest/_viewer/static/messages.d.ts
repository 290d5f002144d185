// What Python tells the page, for the type checker alone. protocol.py and payloads.py make these.

interface Spot { row: number; name: string; place: number; x: number | null; y: number | null }

interface Cell extends Spot {
  label: string | null;
  audit: boolean;
  excluded: boolean;
  reason: string | null;
  levels: number[];
  lead: number[];
  deciding: number[];
  withheld?: [string, number];
  likely: [string, number][];
  readings?: [string, string][];
  settled_by?: string | null;
  profiles?: number[][];
  signal?: number | null;
  value?: number | null;
  source?: "model" | "markers" | "prior" | "doubt";
}

interface CellType { name: string; color: string; key: number | string | null; count: number; lineage: string[] }

interface Audited { accuracy: number; low: number; high: number; cells: number; text: string }

interface Gate { share: number | null; cells: number; dark: number; range: number[]; histogram: number[]; boundary: number[]; answers: [number, string][] }

interface State {
  question: { marker: string; within: string[] } | null;
  gate: Gate | null;
  serial: number;
  revision: string;
  types: CellType[];
  unknown: CellType;
  not_a_cell: CellType | null;
  labelled: number;
  counted: number; // those of them that this page may know of
  excluded: number;
  audit: { drawn: number; labelled: number; fewest: number; result: Audited | null };
  model: { version: number; source: "model" | "markers" | "prior" | null; labels: number; accuracy: number | null; problem: string | null };
  mode: "useful" | "suspects" | "audit" | "second" | "reread" | "disagreements";
  pending: Record<string, number>;
  pace: { each: number; left: number; goal: number | null } | null;
  queue: Cell[];
  suspects: number;
  skipped: number;
  elsewhere: number;
  choosing: boolean;
  examples: Record<string, Spot[]>;
  signed_off: string[];
}

interface Channel { name: string; low: number; high: number; on: boolean; color: string | null; pinned?: boolean; counterstain: boolean; default: Channel }

interface Info {
  channels: Channel[];
  diameter: number;
  blur: number;
  colors: string[];
  markers: string[];
  histograms: number[][];
  places: { name: string; cells: number; box: number[] | null; image: number[] | null; microns: number | null }[];
  options: { smooth?: boolean; suggest: boolean; set?: string; [set: `set ${string}`]: string[] };
  layout: { fixed: number[]; learnt: number[]; others: number[]; general: number[]; sets: [string, number[]][] };
  command: boolean;
  journal: string;
  annotator: string | null;
  read_only: boolean;
  notices: string[];
  state: State;
}
