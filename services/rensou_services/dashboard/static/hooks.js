import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

/**
 * Call `load()` and return `{data, error, reload}` for the current `inputs`. `data` is kept during
 * a reload and after a failed one. A nonzero `refreshIntervalMs` reloads after each response.
 */
export function useAsyncData(load, inputs, refreshIntervalMs = 0) {
  const inputKey = JSON.stringify(inputs);
  const [state, setState] = useState({});
  const [reloadCount, setReloadCount] = useState(0);
  const reload = () => setReloadCount((previous) => previous + 1);
  useEffect(() => {
    let isCurrent = true;
    let timer;
    const storeOutcome = (outcome) => {
      if (!isCurrent) return;
      setState((previous) => ({
        data: previous.inputKey === inputKey ? previous.data : undefined,
        ...outcome,
      }));
      if (refreshIntervalMs) timer = setTimeout(reload, refreshIntervalMs);
    };
    Promise.resolve(load()).then(
      (data) => storeOutcome({ inputKey, data }),
      (error) => storeOutcome({ inputKey, error }),
    );
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [inputKey, reloadCount]);
  return { ...(state.inputKey === inputKey ? state : {}), reload };
}

/** Return `{run, isPending, result, error}` for `action`. `run` is ignored while pending. */
export function useAction(action) {
  const [state, setState] = useState({});
  const isRunning = useRef(false);
  async function run(...args) {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isPending: true });
    try {
      setState({ result: await action(...args) });
    } catch (error) {
      setState({ error });
    }
    isRunning.current = false;
  }
  return { ...state, run };
}

export function useWindowEvent(name, listener) {
  useLayoutEffect(() => {
    addEventListener(name, listener);
    return () => removeEventListener(name, listener);
  }, []);
}

/** Return a ref to attach to an element, and that element's current width. */
export function useWidth() {
  const element = useRef();
  const [width, setWidth] = useState(0);
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

/** Create a submit handler that calls `onSubmit` with the form's values and the form. */
export const createSubmitHandler = (onSubmit) => (event) => {
  event.preventDefault();
  onSubmit(new FormData(event.currentTarget), event.currentTarget);
};
