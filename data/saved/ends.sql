
-- In no serial order do all actors get these results and leave this data.
CREATE TABLE public.finished_actors (actor text);
GRANT INSERT ON public.finished_actors TO PUBLIC;
