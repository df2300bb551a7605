;; A dispatcher ranks the depots by distance from each van's position. The ranking is memoized, but
;; no position ever comes twice, and `memoize` forgets nothing.
(ns fleet.dispatch)

(def leaky? (= (first *command-line-args*) "leaky"))

(def depots
  (mapv (fn [n] {:name (str "Depot " n) :at [(* 7.0 n) (* 3.0 n)]}) (range 12)))

(def vans
  (mapv (fn [n] {:plate (str "VAN-" n) :driver (str "Driver number " n)}) (range 25000)))

(def assignments (atom {}))

(defn distance [[x1 y1] [x2 y2]]
  (Math/hypot (- x1 x2) (- y1 y2)))

(defn rank-depots [position]
  (vec (sort-by #(distance position (:at %)) depots)))

(def nearest-depots (cond-> rank-depots leaky? memoize))

(defn dispatch! [van-count]
  (doseq [van (take van-count vans)]
    (let [position [(rand 80) (rand 40)]
          depot (first (nearest-depots position))]
      (swap! assignments assoc (:name depot) (:plate van)))))

(dispatch! 300)
(println "ready")
(doseq [_ (line-seq (java.io.BufferedReader. *in*))]
  (dispatch! 5000)
  (println "done"))
